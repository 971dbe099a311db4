"""What the Pulumi programs share: their base component, their provider and their account."""
