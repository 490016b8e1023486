"""The layouts of a history table. Each reader turns its rows into `Sightings`."""
