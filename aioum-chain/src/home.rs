//! Where state is kept.

use std::{env, path::PathBuf};

/// There is nowhere to keep state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this user has no home folder; set AIOUM_HOME to the folder for AIOUM's state")]
pub struct NoHome;

/// The folder for all state: `AIOUM_HOME`, or `.aioum` in the user's home. It may not exist yet.
pub fn home() -> Result<PathBuf, NoHome> {
    match env::var_os("AIOUM_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(folder.into()),
        None => env::home_dir().map(|home| home.join(".aioum")).ok_or(NoHome),
    }
}
