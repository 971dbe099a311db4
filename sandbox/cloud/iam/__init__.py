"""Who is calling, and whether they may. Every call to every service passes through here."""
