//! The part of ERC-4337's interface that the bundler uses, as version 0.8 has it.

use aioum_chain::{Log, Revert, SolError};
use aioum_core::{Address, B256};
use alloy_primitives::address;
use alloy_sol_types::sol;
use serde::Deserialize;

/// Version 0.8 of the EntryPoint, at the same address on every chain.
pub const ENTRY_POINT: Address = address!("0x4337084D9E255Ff0702461CF8895CE9E3b5Ff108");

/// The factory of its reference account, also at the same address on every chain.
pub const SIMPLE_ACCOUNT_FACTORY: Address = address!("0x13E9ed32155810FDbd067D4522C492D6f68E5944");

sol! {
    #[derive(Debug, Deserialize)]
    struct PackedUserOperation {
        address sender; uint256 nonce; bytes initCode; bytes callData; bytes32 accountGasLimits;
        uint256 preVerificationGas; bytes32 gasFees; bytes paymasterAndData; bytes signature;
    }

    function handleOps(PackedUserOperation[] ops, address beneficiary) external;
    function getUserOpHash(PackedUserOperation userOp) external view returns (bytes32);

    event UserOperationEvent(
        bytes32 indexed userOpHash, address indexed sender, address indexed paymaster,
        uint256 nonce, bool success, uint256 actualGasCost, uint256 actualGasUsed
    );
    event UserOperationRevertReason(
        bytes32 indexed userOpHash, address indexed sender, uint256 nonce, bytes revertReason
    );

    error FailedOp(uint256 opIndex, string reason);
    error FailedOpWithRevert(uint256 opIndex, string reason, bytes inner);
    /// How the reference account reports the failure of one call in a batch.
    error ExecuteError(uint256 index, bytes error);
}

/// What an operation did, in a simulation or in a block.
pub(super) struct Execution {
    pub event: UserOperationEvent,
    /// Why its call failed, if the account said.
    pub revert: Option<Revert>,
}

impl Execution {
    /// Other contracts can emit the same events, so only the EntryPoint's own count.
    pub fn read(logs: &[Log], entry_point: Address, hash: B256) -> Option<Self> {
        let own = || {
            logs.iter().filter(|log| log.address == entry_point && log.topics.get(1) == Some(&hash))
        };
        let revert = own().find_map(Log::decode::<UserOperationRevertReason>).map(|failed| {
            let in_batch = ExecuteError::abi_decode(&failed.revertReason);
            Revert::decode(&in_batch.map_or(failed.revertReason, |call| call.error))
        });
        Some(Self { event: own().find_map(Log::decode)?, revert })
    }
}

/// Why `handleOps` refused an operation, such as `AA24 signature error`.
pub(super) fn validation_failure(revert: &Revert) -> String {
    if let Ok(failed) = FailedOp::abi_decode(revert.data()) {
        failed.reason
    } else if let Ok(failed) = FailedOpWithRevert::abi_decode(revert.data()) {
        format!("{}: {}", failed.reason, Revert::decode(&failed.inner))
    } else if revert.data().is_empty() {
        "it fails without a reason, as when its verification runs out of gas".to_owned()
    } else {
        revert.to_string()
    }
}
