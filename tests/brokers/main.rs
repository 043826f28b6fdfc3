//! What the daemon costs the brokers, and how it bears their faults.
