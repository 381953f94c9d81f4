//! Studies of the signal applications.
