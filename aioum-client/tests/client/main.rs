//! The agent against a real chain, node and facilitator.
