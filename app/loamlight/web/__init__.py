"""The web page served at `/`: plain JavaScript modules with no build step."""
