//! The few curve operations that the protocol needs, from libsecp256k1 or from k256.

#[cfg(feature = "secp256k1")]
mod native;
#[cfg(feature = "secp256k1")]
pub(crate) use native::{Point, Scalar};

#[cfg(all(feature = "k256", not(feature = "secp256k1")))]
mod pure;
#[cfg(all(feature = "k256", not(feature = "secp256k1")))]
pub(crate) use pure::{Point, Scalar};

#[cfg(not(any(feature = "secp256k1", feature = "k256")))]
compile_error!("aioum-core needs the `secp256k1` feature or the `k256` feature");
