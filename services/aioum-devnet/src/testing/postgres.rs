//! A PostgreSQL server of a test's own.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use aioum_core::B256;
use aioum_io::{random, unblock};
use tempfile::TempDir;

use super::skip;

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;
/// A free port can be taken by another test before the server binds it.
const START_TRIES: usize = 10;

/// Makes two tests of each `async fn(url: &str)`: one with an SQLite file's path, and one with the
/// URL of a [`Postgres`](crate::testing::Postgres).
#[macro_export]
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(folder.path().join("store.sqlite").to_str().unwrap()).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                if let Some(server) = $crate::testing::Postgres::start().await {
                    super::$test(&server.url()).await;
                }
            })*
        }
    };
}

/// The system's PostgreSQL, on a free loopback port with an empty database. Dropping it stops it.
#[derive(Debug)]
pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    user: Option<u32>,
    password: String,
    port: u16,
}

impl Postgres {
    /// Prints `SKIPPED` and gives `None` if PostgreSQL cannot run here.
    pub async fn start() -> Option<Self> {
        let Some(programs) = find_programs() else {
            return skip("PostgreSQL is not installed; on Debian, install postgresql");
        };
        let folder = TempDir::new().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        let closed = |parent: &&Path| parent.metadata().unwrap().mode() & 0o001 == 0;
        if let (Some(_), Some(parent)) = (user, folder.path().ancestors().skip(1).find(closed)) {
            return skip(format!(
                "PostgreSQL runs as nobody, who cannot enter {}",
                parent.display()
            ));
        }
        chown(&folder, user, user).unwrap();
        let password = format!("{:x}", B256::from(random()));
        let mut server = Self { programs, folder, user, password, port: 0 };

        let file = server.folder.path().join("password");
        fs::write(&file, &server.password).unwrap();
        chown(&file, user, user).unwrap();
        let options = "--username=aioum --pwfile=password --auth=scram-sha-256 --encoding=UTF8 \
            --no-locale --no-sync data";
        assert!(
            run(server.command(server.programs.join("initdb"), options)).await,
            "initdb failed"
        );
        for _ in 0..START_TRIES {
            let free =
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|port| port.local_addr());
            server.port = free.unwrap().port();
            if server.launch().await {
                return Some(server);
            }
        }
        panic!("PostgreSQL did not start: {}", server.log());
    }

    /// The database's URL, with its password.
    pub fn url(&self) -> String {
        format!("postgres://aioum:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// Stops it as a crash would.
    pub fn stop(&mut self) {
        // It fails if the server is not running, which is as good.
        drop(self.control("stop --mode=immediate").output());
    }

    /// Stops it if it runs, and starts it on the same port with the same data.
    pub async fn restart(&mut self) {
        self.stop();
        // Another test's outgoing connection may hold the port for a moment.
        super::until("PostgreSQL is back", async || self.launch().await).await;
    }

    /// Restarts it with a new certificate for 127.0.0.1, and gives that certificate's file.
    /// Prints `SKIPPED` and gives `None` without `openssl`.
    pub async fn enable_tls(&mut self) -> Option<PathBuf> {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
            -keyout data/server.key -out data/server.crt";
        if !run(self.command("openssl".into(), request)).await {
            return skip("openssl cannot make a certificate here");
        }
        fs::write(self.folder.path().join("data/postgresql.auto.conf"), "ssl = on\n").unwrap();
        self.restart().await;
        Some(self.folder.path().join("data/server.crt"))
    }

    async fn launch(&self) -> bool {
        let mut start = self.control("start --log=log --timeout=120 -o");
        start.arg(format!("-h 127.0.0.1 -p {} -k ''", self.port));
        run(start).await
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn control(&self, arguments: &str) -> Command {
        self.command(self.programs.join("pg_ctl"), &format!("--pgdata=data {arguments}"))
    }

    fn command(&self, program: PathBuf, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.folder);
        command.env("LC_ALL", "C").stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn run(mut command: Command) -> bool {
    unblock(move || command.output().is_ok_and(|output| output.status.success())).await
}

/// Debian keeps the server's programs off the `PATH`, in a folder for each version.
fn find_programs() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders = env::split_paths(&path).chain(versions.map(|entry| entry.path().join("bin")));
    folders.find(|folder| folder.join("postgres").exists() && folder.join("pg_ctl").exists())
}
