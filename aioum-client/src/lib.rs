//! An agent that pays per call within a budget.
