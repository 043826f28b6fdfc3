//! Turns the settings that users have into a secured client.
