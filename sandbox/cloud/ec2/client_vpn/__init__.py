"""Client VPN, which moto lacks altogether."""
