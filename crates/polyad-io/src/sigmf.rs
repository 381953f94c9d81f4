//! SigMF recordings.
