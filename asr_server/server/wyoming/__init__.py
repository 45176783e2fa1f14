"""The Wyoming protocol, by which Home Assistant's Assist sends speech."""
