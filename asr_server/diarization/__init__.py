"""In the front process: who speaks each word of a recording, by channel or by voice."""
