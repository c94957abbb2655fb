"""What the client shares with the services. None of it is public."""
