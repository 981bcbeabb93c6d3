//! Proxies and trusted roots come from the environment, so each case runs in a process of its own.

use std::{env, fs, net::SocketAddr, sync::Arc};

use aioum_chain::{Network, NetworkOptions, Rpc, keys};
use aioum_devnet::{
    testing::{FaultProxy, TestNet},
    testnet,
};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio::{
    net::{TcpListener, TcpStream},
    process::Command,
};
use tokio_rustls::TlsAcceptor;

#[tokio::test]
#[ignore = "the other tests here run it, in the environment that they set"]
async fn report() {
    let options = NetworkOptions { rpc_url: env::var("RPC").ok(), ..NetworkOptions::default() };
    println!("{:?}", keys::from_env("KEY"));
    let network = Network::resolve("devnet", &options).unwrap();
    match Rpc::new(network.expose_rpc_url().clone()).request::<String>("eth_chainId", ()).await {
        Ok(chain_id) => println!("connected to {chain_id}"),
        Err(error) => println!("{error}"),
    }
}

async fn run(net: &TestNet, variables: &[(&str, &str)]) -> String {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "environment::report", "--ignored", "--nocapture"])
        .env_clear()
        .env("AIOUM_HOME", net.home())
        .envs(variables.iter().copied())
        .output();
    String::from_utf8(output.await.unwrap().stdout).unwrap()
}

/// Serves `upstream` over TLS as `localhost`. Gives its port and its certificate.
async fn https(upstream: SocketAddr) -> (u16, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                let mut server = TcpStream::connect(upstream).await?;
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut server).await
            });
        }
    });
    (port, made.cert.pem())
}

#[tokio::test]
async fn an_https_endpoint_needs_a_trusted_certificate_for_its_name() {
    let net = testnet!();
    let (port, certificate) = https(net.address()).await;
    let (_, another) = https(net.address()).await;
    let roots = net.home().join("roots.pem");
    for (host, root, outcome) in [
        ("localhost", &certificate, "connected"),
        ("127.0.0.1", &certificate, "not valid for name"),
        ("localhost", &another, "invalid peer certificate"),
    ] {
        fs::write(&roots, root).unwrap();
        let url = format!("https://{host}:{port}");
        let said = run(&net, &[("RPC", &url), ("SSL_CERT_FILE", roots.to_str().unwrap())]).await;
        assert!(said.contains(outcome), "{said}");
    }
}

#[tokio::test]
async fn a_proxy_carries_everything_but_loopback() {
    let net = testnet!();
    let proxy = FaultProxy::start(net.address()).await;
    let url = proxy.url().replace("://", "://user:word@");
    assert!(run(&net, &[("HTTP_PROXY", &url), ("ALL_PROXY", &url)]).await.contains("connected"));
    assert!(proxy.requests("").is_empty());

    // Only the proxy hears this name, and it forwards to Anvil whatever the name is.
    let said = run(&net, &[("http_proxy", &url), ("RPC", "http://rpc.invalid")]).await;
    assert!(said.contains("connected"), "{said}");
    assert!(proxy.requests("POST http://rpc.invalid/")[0].contains("Basic dXNlcjp3b3Jk"));
    run(&net, &[("HTTPS_PROXY", &url), ("RPC", "https://rpc.invalid")]).await;
    assert!(!proxy.requests("CONNECT rpc.invalid:443").is_empty());
}

#[tokio::test]
async fn a_key_is_read_from_the_environment() {
    let net = testnet!();
    let key = keys::generate();
    let hex = format!(" {:X}\r\n", aioum_core::B256::from(key.expose_secret()));
    assert!(run(&net, &[("KEY", &hex)]).await.contains(&format!("{key:?}")));
    assert!(run(&net, &[("KEY", "")]).await.contains("Ok(None)"));
    assert!(run(&net, &[("KEY", "0x12")]).await.contains("Err(Variable"));
}
