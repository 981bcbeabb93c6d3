use aioum_devnet::testing::Postgres;
use aioum_sql::{Error, Location};

use crate::{add, ids, open};

#[test]
fn a_location_is_a_path_or_a_url() {
    for text in ["a/b.sqlite", " a/b.sqlite\r\n", "sqlite:a/b.sqlite", "SQLite://a/b.sqlite"] {
        assert_eq!(text.parse::<Location>().unwrap().to_string(), "a/b.sqlite");
    }
    for text in [
        "",
        "mysql://u:secret@h/d",
        "postgres://u:secret@h:port/d",
        "postgres://u:my@secret@h/d",
        "postgres://u:secret@h/d?colour=red",
    ] {
        assert!(!text.parse::<Location>().unwrap_err().to_string().contains("secret"));
    }
}

#[test]
fn only_this_machine_is_reached_without_tls_by_default() {
    let cases = [
        ("postgres://u:secret@db.example/d", true),
        ("postgres://u:secret@db.example/d?sslmode=prefer", true),
        ("postgres://u:secret@localhost,db.example/d", true),
        ("postgres://u:secret@localhost/d?hostaddr=192.0.2.1", true),
        ("postgres://u:secret@localhost/d?sslmode=verify-full", true),
        ("postgres://u:secret@db.example/d?application_name=a&sslmode=disable", false),
        ("PostgreSQL://u:secret@127.0.0.1:5433/d", false),
        ("postgres:///d?host=/run/postgresql", false),
    ];
    for (url, tls) in cases {
        let location: Location = url.parse().unwrap();
        assert!(!format!("{location} {location:?}").contains("secret"));
        assert!(
            matches!(location, Location::Postgres(server) if server.uses_tls() == tls),
            "{url}"
        );
    }
}

#[tokio::test]
async fn it_goes_on_after_the_server_restarts() {
    let Some(mut server) = Postgres::start().await else { return };
    let notes = open(&server.url()).await.unwrap();
    add(&notes, 1).await.unwrap();
    assert_eq!(ids(&notes).await, [1]);

    server.stop();
    assert!(matches!(add(&notes, 2).await, Err(Error::Unreachable(_))));
    server.restart().await;
    add(&notes, 3).await.unwrap();
    assert_eq!(ids(&notes).await, [1, 3]);
}

#[tokio::test]
async fn a_wrong_password_or_a_foreign_schema_is_refused() {
    let Some(server) = Postgres::start().await else { return };
    let wrong = open(&server.url().replace('@', "wrong@")).await.unwrap_err();
    assert!(matches!(&wrong, Error::Refused { code, .. } if code == "28P01"), "{wrong}");

    let notes = open(&server.url()).await.unwrap();
    notes.write(|tx| tx.execute("DROP TABLE store_format", &[])).await.unwrap();
    let foreign =
        Error::Foreign { store: "the schema aioum_test_notes".into(), name: "test notes" };
    assert_eq!(open(&server.url()).await.unwrap_err(), foreign);
}

#[tokio::test]
async fn tls_checks_the_certificate_and_never_falls_back() {
    let Some(mut server) = Postgres::start().await else { return };
    let required = format!("{}?sslmode=require", server.url());
    assert!(open(&required).await.unwrap_err().to_string().contains("does not support TLS"));

    let Some(certificate) = server.enable_tls().await else { return };
    assert!(open(&required).await.unwrap_err().to_string().contains("invalid peer certificate"));
    let trusted = format!("{required}&sslrootcert={}", certificate.display());
    let misnamed = trusted.replace("127.0.0.1", "localhost");
    assert!(open(&misnamed).await.unwrap_err().to_string().contains("not valid for name"));

    let notes = open(&trusted).await.unwrap();
    let sql = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let version = notes.read(|tx| tx.query(sql, &[], |row| row.get::<String>(0))).await.unwrap();
    assert_eq!(version, ["TLSv1.3"]);
}
