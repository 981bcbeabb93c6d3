//! Runs the binary in a home of its own.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Output, Stdio},
};

use aioum_devnet::{DevnetError, anvil_program};
use serde_json::Value;
use tokio::process::Command;

#[derive(Clone, Debug)]
pub struct Aioum {
    home: PathBuf,
    /// Added to each command line.
    options: Vec<String>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Aioum {
    pub fn at(home: &Path) -> Self {
        Self { home: home.to_owned(), options: Vec::new() }
    }

    pub fn with(&self, options: &str) -> Self {
        Self { options: [self.options.clone(), words(options)].concat(), ..self.clone() }
    }

    /// The same, signing with a devnet account.
    pub fn by(&self, account: usize) -> Self {
        self.with(&format!("--devnet-account {account}"))
    }

    /// `line` is split at spaces, except inside 'single quotes'.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_aioum"));
        let settings = env::vars_os().map(|(name, _)| name);
        for name in settings.filter(|name| name.to_string_lossy().starts_with("AIOUM_")) {
            if name != "AIOUM_ANVIL" {
                command.env_remove(name);
            }
        }
        command.args(words(line)).args(&self.options).env("AIOUM_HOME", &self.home);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line)).await
    }

    /// What a command that succeeds prints for a person.
    pub async fn text(&self, line: &str) -> String {
        let ran = self.run(line).await;
        assert_eq!(ran.code, 0, "aioum {line}: {}", ran.stderr);
        ran.stdout
    }

    /// What it prints under `--json`.
    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json")).await).unwrap()
    }

    /// Confirms a step in advance.
    pub async fn send(&self, line: &str) -> Value {
        let report = self.json(&format!("{line} --yes")).await;
        assert_eq!(report["sent"], true);
        report
    }

    /// Requires that a step is refused, in a sentence that has `words` in it.
    pub async fn refuses(&self, line: &str, words: &str) {
        self.run(&format!("{line} --yes")).await.assert_failed(3, words);
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        command.output().await.unwrap().into()
    }

    /// Requires that exit code, and a last line that has `words` in it.
    #[track_caller]
    pub fn assert_failed(&self, code: i32, words: &str) {
        let last = self.stderr.lines().last().unwrap_or_default();
        let is_it = self.code == code && last.starts_with("error: ") && last.contains(words);
        assert!(is_it, "wanted exit code {code} and {words:?}, and got {self:?}");
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap_or(-1);
        Self { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// An empty home, or `None` after printing `SKIPPED` if there is no Anvil.
///
/// A devnet stops when its home is deleted, so a test that fails leaves no process either.
pub fn home_with_anvil() -> Option<tempfile::TempDir> {
    let home = tempfile::tempdir().unwrap();
    if let Err(missing @ (DevnetError::AnvilNotThere(_) | DevnetError::NoAnvil)) =
        anvil_program(home.path())
    {
        eprintln!("SKIPPED: {missing}");
        return None;
    }
    Some(home)
}

fn words(line: &str) -> Vec<String> {
    let parts = line.split('\'').enumerate();
    let words = parts.flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    });
    words.map(str::to_owned).collect()
}
