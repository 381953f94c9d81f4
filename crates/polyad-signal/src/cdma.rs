//! Blind reception of CDMA signals.
