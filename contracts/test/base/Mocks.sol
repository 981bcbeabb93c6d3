// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC1271} from "@openzeppelin/contracts/interfaces/IERC1271.sol";
import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";

/// @notice What a hostile token or payee does when money moves.
abstract contract Misbehaving {
    enum Habit {
        Honest,
        Revert,
        BurnGas,
        HugeRevert,
        Reenter,
        ReturnFalse,
        TakeFee
    }

    Habit public habit;
    /// @notice The reply to the last re-entrant call.
    bytes public reentryReply;
    address private _target;
    bytes private _call;

    function setHabit(Habit next) external {
        habit = next;
    }

    function setReentry(address target, bytes calldata data) external {
        (habit, _target, _call) = (Habit.Reenter, target, data);
        // Written now, so that the record fits in a payee's gas later.
        reentryReply = "none";
    }

    function _misbehave() internal {
        require(habit != Habit.Revert, "refused");
        while (habit == Habit.BurnGas) {}
        if (habit == Habit.HugeRevert) {
            assembly {
                revert(0, 100000)
            }
        }
        if (habit == Habit.Reenter) {
            (bool ok, bytes memory reply) = _target.call(_call);
            reentryReply = ok ? bytes("entered") : reply;
        }
    }
}

contract HostilePayee is Misbehaving {
    receive() external payable {
        _misbehave();
    }
}

contract HostileToken is ERC20("Hostile", "BAD"), Misbehaving {
    function mint(address to, uint256 amount) external {
        _mint(to, amount);
    }

    /// @dev Like WETH, it accepts calls that it does not implement.
    fallback() external {}

    function transfer(address to, uint256 amount) public override returns (bool) {
        return habit != Habit.ReturnFalse && super.transfer(to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) public override returns (bool) {
        return habit != Habit.ReturnFalse && super.transferFrom(from, to, amount);
    }

    function _update(address from, address to, uint256 amount) internal override {
        super._update(from, to, amount);
        if (habit == Habit.TakeFee) super._update(to, address(0xfee), amount / 100);
        _misbehave();
    }
}

/// @notice An ERC-1271 account. Its owner's signature counts with or without trailing bytes, as wallets differ in that.
contract Wallet is IERC1271 {
    address private immutable OWNER;

    constructor(address owner) {
        OWNER = owner;
    }

    receive() external payable {}

    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4) {
        (address signer,,) = ECDSA.tryRecover(digest, signature[:65]);
        return signer == OWNER ? this.isValidSignature.selector : bytes4(0);
    }
}
