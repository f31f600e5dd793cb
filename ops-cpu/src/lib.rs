//! The tuned CPU backend.
