//! The `aioum` command.

fn main() {}
