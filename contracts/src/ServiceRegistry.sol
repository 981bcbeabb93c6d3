// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {ETH} from "./interfaces/IPaymentManager.sol";
import {IServiceRegistry, Quote} from "./interfaces/IServiceRegistry.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";
import {Bounds} from "./libraries/Bounds.sol";
import {DelayedShare} from "./libraries/DelayedShare.sol";
import {FeeSplit} from "./libraries/FeeSplit.sol";

/// @notice What is for sale, by whom and at what price. Each listing holds a bond in ZAI, which makes spam dear.
contract ServiceRegistry is IServiceRegistry, Ownable {
    using SafeERC20 for IERC20;

    /// @param pricePerCall The price in the first of `acceptedAssets`, or zero if there is none.
    /// @param prices The price in each of `acceptedAssets`.
    /// @param bondReleaseAt When `bond` can be withdrawn. Zero while the service is listed.
    struct Service {
        address operator;
        bool active;
        string category;
        string descriptorURI;
        uint256 pricePerCall;
        address[] acceptedAssets;
        uint256[] prices;
        uint256 bond;
        uint256 bondReleaseAt;
    }

    struct Listing {
        address operator;
        bool active;
        DelayedShare share;
        uint128 bond;
        uint40 bondReleaseAt;
        string category;
        string descriptorURI;
        address[] assets;
        mapping(address asset => uint128) prices;
    }

    uint256 public constant MAX_CATEGORY_BYTES = 128;
    uint256 public constant MAX_URI_BYTES = 2048;
    uint256 public constant MAX_ASSETS = 16;

    IStakingManager public immutable staking;
    IERC20 public immutable bondToken;

    uint128 public listingBond;
    uint32 public bondUnbonding;
    /// @notice Ids run from 1 to this.
    uint64 public serviceCount;

    mapping(uint256 serviceId => Listing) private _listings;
    mapping(address operator => uint256[]) private _servicesOf;

    /// @dev An `AcceptedAssetSet` follows for each asset.
    event ServiceRegistered(
        uint256 indexed serviceId, address indexed operator, string category, string descriptorURI, uint256 bond
    );
    event AcceptedAssetSet(uint256 indexed serviceId, address indexed asset, uint256 price);
    event DescriptorSet(uint256 indexed serviceId, string descriptorURI);
    /// @param effectiveAt When a cut applies. A rise applies at once.
    event ServiceSplitSet(uint256 indexed serviceId, uint256 delegatorShareBps, uint256 effectiveAt);
    event ServiceDelisted(uint256 indexed serviceId, uint256 bondReleaseAt);
    event BondWithdrawn(uint256 indexed serviceId, uint256 bond);
    event BondParamsSet(uint256 listingBond, uint256 bondUnbonding);

    error NotStaked(address operator);
    error UnknownService(uint256 serviceId);
    error NotServiceOperator(address caller, address operator);
    error ServiceNotActive(uint256 serviceId);
    error NotAToken(address asset);
    /// @notice One number cannot price both assets. List one, then add the other with `setAcceptedAsset`.
    error DecimalsDiffer(address asset, uint8 decimals, uint8 expected);
    error StillListed(uint256 serviceId);
    error BondLocked(uint256 releaseAt);
    error NoBond(uint256 serviceId);

    constructor(IStakingManager staking_, address owner_, uint128 listingBond_, uint32 bondUnbonding_) Ownable(owner_) {
        staking = staking_;
        bondToken = staking_.token();
        _setBondParams(listingBond_, bondUnbonding_);
    }

    /// @notice Lists a service, taking `listingBond` on the sender's allowance.
    /// @param pricePerCall In base units of each of `assets`, which must therefore have the same decimals.
    function registerService(
        string calldata category,
        string calldata descriptorURI,
        uint256 pricePerCall,
        address[] calldata assets
    ) external returns (uint256 serviceId) {
        require(staking.isOperator(msg.sender), NotStaked(msg.sender));
        Bounds.check("category length", bytes(category).length, 1, MAX_CATEGORY_BYTES);
        Bounds.check("descriptorURI length", bytes(descriptorURI).length, 0, MAX_URI_BYTES);
        Bounds.check("pricePerCall", pricePerCall, 1, type(uint128).max);
        _requireSameDecimals(assets);

        serviceId = ++serviceCount;
        Listing storage listing = _listings[serviceId];
        listing.operator = msg.sender;
        listing.active = true;
        listing.bond = listingBond;
        listing.category = category;
        listing.descriptorURI = descriptorURI;
        _servicesOf[msg.sender].push(serviceId);
        emit ServiceRegistered(serviceId, msg.sender, category, descriptorURI, listingBond);
        for (uint256 i = 0; i < assets.length; i++) {
            _setPrice(serviceId, assets[i], pricePerCall);
        }
        bondToken.safeTransferFrom(msg.sender, address(this), listingBond);
    }

    /// @notice Sets the price in one asset for new sessions. A price of zero stops accepting it.
    function setAcceptedAsset(uint256 serviceId, address asset, uint256 price) external {
        _ownActiveListing(serviceId);
        Bounds.check("price", price, 0, type(uint128).max);
        if (price != 0) _decimalsOf(asset);
        _setPrice(serviceId, asset, price);
    }

    function setDescriptor(uint256 serviceId, string calldata descriptorURI) external {
        Bounds.check("descriptorURI length", bytes(descriptorURI).length, 0, MAX_URI_BYTES);
        _ownActiveListing(serviceId).descriptorURI = descriptorURI;
        emit DescriptorSet(serviceId, descriptorURI);
    }

    /// @notice Sets the stakers' share for new sessions. A cut waits for one unbonding period.
    function setServiceSplit(uint256 serviceId, uint16 delegatorShareBps) external {
        Bounds.check("delegatorShareBps", delegatorShareBps, 0, FeeSplit.MAX_DELEGATOR_SHARE_BPS);
        uint40 effectiveAt = SafeCast.toUint40(block.timestamp + staking.unbondingPeriod());
        _ownActiveListing(serviceId).share.setShare(delegatorShareBps, effectiveAt);
        emit ServiceSplitSet(serviceId, delegatorShareBps, effectiveAt);
    }

    /// @notice Takes the listing down for good and starts the wait for its bond. Open sessions go on.
    function delist(uint256 serviceId) external {
        Listing storage listing = _ownActiveListing(serviceId);
        listing.active = false;
        listing.bondReleaseAt = uint40(block.timestamp) + bondUnbonding;
        emit ServiceDelisted(serviceId, listing.bondReleaseAt);
    }

    function withdrawBond(uint256 serviceId) external {
        Listing storage listing = _ownListing(serviceId);
        require(!listing.active, StillListed(serviceId));
        require(block.timestamp >= listing.bondReleaseAt, BondLocked(listing.bondReleaseAt));
        uint256 bond = listing.bond;
        require(bond != 0, NoBond(serviceId));

        listing.bond = 0;
        emit BondWithdrawn(serviceId, bond);
        bondToken.safeTransfer(msg.sender, bond);
    }

    /// @notice Sets the bond of later listings and the wait after later delistings.
    function setBondParams(uint128 newListingBond, uint32 newBondUnbonding) external onlyOwner {
        _setBondParams(newListingBond, newBondUnbonding);
    }

    /// @inheritdoc IServiceRegistry
    function quote(uint256 serviceId, address asset, uint16 defaultShareBps) external view returns (Quote memory) {
        Listing storage listing = _listings[serviceId];
        return Quote({
            operator: listing.operator,
            active: listing.active,
            delegatorShareBps: listing.share.shareNow(defaultShareBps),
            price: listing.prices[asset]
        });
    }

    /// @notice An unknown id gives an inactive service whose operator is the zero address.
    function getService(uint256 serviceId) external view returns (Service memory service) {
        Listing storage listing = _listings[serviceId];
        service.operator = listing.operator;
        service.active = listing.active;
        service.category = listing.category;
        service.descriptorURI = listing.descriptorURI;
        service.acceptedAssets = listing.assets;
        service.prices = new uint256[](listing.assets.length);
        for (uint256 i = 0; i < service.prices.length; i++) {
            service.prices[i] = listing.prices[service.acceptedAssets[i]];
        }
        if (service.prices.length != 0) service.pricePerCall = service.prices[0];
        service.bond = listing.bond;
        service.bondReleaseAt = listing.bondReleaseAt;
    }

    /// @notice Zero if the service does not accept the asset.
    function priceOf(uint256 serviceId, address asset) external view returns (uint256) {
        return _listings[serviceId].prices[asset];
    }

    function isAcceptedAsset(uint256 serviceId, address asset) external view returns (bool) {
        return _listings[serviceId].prices[asset] != 0;
    }

    /// @notice Whether the service is listed and its node has the stake to take sessions.
    function isLive(uint256 serviceId) external view returns (bool) {
        Listing storage listing = _listings[serviceId];
        return listing.active && staking.isActiveNode(listing.operator);
    }

    /// @notice The share that the operator last chose, and what holds a cut back. `quote` gives the one in force.
    function splitOf(uint256 serviceId) external view returns (DelayedShare memory) {
        return _listings[serviceId].share;
    }

    /// @notice Every service that the operator has listed, delisted ones included, oldest first.
    function servicesOf(address operator) external view returns (uint256[] memory) {
        return _servicesOf[operator];
    }

    function _setPrice(uint256 serviceId, address asset, uint256 price) private {
        Listing storage listing = _listings[serviceId];
        address[] storage assets = listing.assets;
        bool accepted = listing.prices[asset] != 0;
        if (price != 0 && !accepted) {
            Bounds.check("asset count", assets.length + 1, 1, MAX_ASSETS);
            assets.push(asset);
        } else if (price == 0 && accepted) {
            uint256 i = 0;
            while (assets[i] != asset) i++;
            assets[i] = assets[assets.length - 1];
            assets.pop();
        }
        listing.prices[asset] = SafeCast.toUint128(price);
        emit AcceptedAssetSet(serviceId, asset, price);
    }

    function _setBondParams(uint128 bond, uint32 unbonding) private {
        Bounds.check("listingBond", bond, 1e18, 100_000e18);
        Bounds.check("bondUnbonding", unbonding, 1 days, 90 days);
        (listingBond, bondUnbonding) = (bond, unbonding);
        emit BondParamsSet(bond, unbonding);
    }

    function _ownListing(uint256 serviceId) private view returns (Listing storage listing) {
        listing = _listings[serviceId];
        require(listing.operator != address(0), UnknownService(serviceId));
        require(listing.operator == msg.sender, NotServiceOperator(msg.sender, listing.operator));
    }

    function _ownActiveListing(uint256 serviceId) private view returns (Listing storage listing) {
        listing = _ownListing(serviceId);
        require(listing.active, ServiceNotActive(serviceId));
    }

    function _requireSameDecimals(address[] calldata assets) private view {
        Bounds.check("asset count", assets.length, 1, MAX_ASSETS);
        uint8 expected = _decimalsOf(assets[0]);
        for (uint256 i = 1; i < assets.length; i++) {
            uint8 decimals = _decimalsOf(assets[i]);
            require(decimals == expected, DecimalsDiffer(assets[i], decimals, expected));
        }
    }

    function _decimalsOf(address asset) private view returns (uint8) {
        if (asset == ETH) return 18;
        (bool found, uint8 decimals) = IERC20(asset).tryGetDecimals();
        require(found, NotAToken(asset));
        return decimals;
    }
}
