"""The defaults that `--help` shows. They stand apart from the settings, which take longer to load."""

DATA_DIR = "gingham-data"
LOCAL_PORT = 9092
