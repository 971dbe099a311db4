"""The API hosts: an Auto Scaling group of API servers, and all that runs beside them."""
