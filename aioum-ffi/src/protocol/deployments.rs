//! The addresses that the deploy script wrote.

use serde_json::json;

use crate::{AioumError, Result, types::Domain};

/// The contents of a deployments file.
#[derive(Debug, uniffi::Object)]
pub struct Deployments(pub(crate) aioum_core::Deployments);

#[uniffi::export]
impl Deployments {
    /// Reads the text of a deployments file.
    #[uniffi::constructor]
    pub fn new(json: &str) -> Result<Self> {
        aioum_core::Deployments::from_json(json).map(Self).map_err(AioumError::network)
    }

    /// The domain of this deployment's signatures.
    pub fn domain(&self) -> Domain {
        Domain { chain_id: self.0.chain_id, payment_manager: self.0.payment_manager }
    }

    /// The address or URL with that name in the file, such as `usdc` or `facilitatorUrl`.
    pub fn entry(&self, name: &str) -> Option<String> {
        self.checksummed()[name].as_str().map(str::to_owned)
    }

    /// The whole file.
    pub fn json(&self) -> String {
        self.checksummed().to_string()
    }
}

impl Deployments {
    /// Addresses are written as everywhere else in the bindings, so that equal ones compare equal.
    fn checksummed(&self) -> serde_json::Value {
        let mut file = json!(self.0);
        for value in file.as_object_mut().into_iter().flat_map(|entries| entries.values_mut()) {
            if let Some(Ok(address)) = value.as_str().map(str::parse::<aioum_core::Address>) {
                *value = address.to_string().into();
            }
        }
        file
    }
}
