//! The node, on a real chain.
