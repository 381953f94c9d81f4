//! Joint diagonalisation.
