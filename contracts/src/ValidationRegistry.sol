// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";
import {Bounds} from "./libraries/Bounds.sol";

/// @param operator Whose result it is.
/// @param requestURI Where validators find the job, to run it again.
struct Validation {
    address requester;
    uint48 requestedAt;
    uint32 responses;
    address operator;
    bytes32 resultHash;
    uint128 okWeight;
    uint128 notOkWeight;
    string requestURI;
}

/// @notice Staked validators attest to the hash of a result. It holds no money: the tally is evidence for whoever asks.
contract ValidationRegistry is Ownable {
    using SafeCast for uint256;

    uint256 public constant MAX_URI_BYTES = 2048;

    IStakingManager public immutable staking;
    uint256 public minValidatorStake;
    /// @notice Ids run from 1 to this.
    uint256 public validationCount;
    mapping(uint256 id => mapping(address validator => bool)) public hasResponded;

    mapping(uint256 id => Validation) private _validations;

    event MinValidatorStakeSet(uint256 minValidatorStake);
    event ValidationRequested(
        uint256 indexed id, address indexed requester, address indexed operator, bytes32 resultHash, string requestURI
    );
    event ValidationResponded(uint256 indexed id, address indexed validator, bool ok, uint256 weight);

    error UnknownValidation(uint256 id);
    error PartyCannotValidate(address validator);
    error ValidatorStakeTooLow(uint256 stake, uint256 minValidatorStake);
    error AlreadyResponded(uint256 id, address validator);

    constructor(IStakingManager stakes, uint256 minStake, address timelock) Ownable(timelock) {
        Bounds.checkAddress("staking", address(stakes));
        staking = stakes;
        _setMinValidatorStake(minStake);
    }

    function setMinValidatorStake(uint256 minStake) external onlyOwner {
        _setMinValidatorStake(minStake);
    }

    /// @notice Asks validators whether the job at `uri` gives the result that `operator` returned.
    function request(address operator, bytes32 resultHash, string calldata uri) external returns (uint256 id) {
        Bounds.checkAddress("operator", operator);
        Bounds.check("requestURI length", bytes(uri).length, 1, MAX_URI_BYTES);
        id = ++validationCount;
        Validation storage validation = _validations[id];
        validation.requester = msg.sender;
        validation.requestedAt = Time.timestamp();
        validation.operator = operator;
        validation.resultHash = resultHash;
        validation.requestURI = uri;
        emit ValidationRequested(id, msg.sender, operator, resultHash, uri);
    }

    /// @notice Attests once, with the own stake that the sender had before the request and still has.
    function respond(uint256 id, bool ok) external {
        Validation storage validation = _known(id);
        require(
            msg.sender != validation.requester && msg.sender != validation.operator, PartyCannotValidate(msg.sender)
        );
        require(!hasResponded[id][msg.sender], AlreadyResponded(id, msg.sender));
        uint256 weight =
            Math.min(staking.selfStakeAt(msg.sender, validation.requestedAt - 1), staking.selfStakeOf(msg.sender));
        require(weight >= minValidatorStake, ValidatorStakeTooLow(weight, minValidatorStake));

        hasResponded[id][msg.sender] = true;
        ++validation.responses;
        if (ok) validation.okWeight += weight.toUint128();
        else validation.notOkWeight += weight.toUint128();
        emit ValidationResponded(id, msg.sender, ok, weight);
    }

    function getValidation(uint256 id) external view returns (Validation memory) {
        return _known(id);
    }

    function _known(uint256 id) private view returns (Validation storage validation) {
        validation = _validations[id];
        require(validation.requester != address(0), UnknownValidation(id));
    }

    function _setMinValidatorStake(uint256 minStake) private {
        Bounds.check("minValidatorStake", minStake, 1e18, 10_000_000e18);
        minValidatorStake = minStake;
        emit MinValidatorStakeSet(minStake);
    }
}
