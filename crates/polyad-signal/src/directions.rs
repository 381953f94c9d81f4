//! Directions of arrival.
