// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice Dispute ids in the order they were added. Every operation costs the same at any length.
/// @dev A ring through the id zero, which no dispute has.
library OpenDisputes {
    struct Link {
        uint128 older;
        uint128 newer;
    }

    struct List {
        mapping(uint128 id => Link) links;
    }

    function append(List storage list, uint128 id) internal {
        uint128 newest = list.links[0].older;
        list.links[id].older = newest;
        list.links[newest].newer = id;
        list.links[0].older = id;
    }

    /// @dev `id` must be in the list.
    function remove(List storage list, uint128 id) internal {
        Link memory link = list.links[id];
        list.links[link.older].newer = link.newer;
        list.links[link.newer].older = link.older;
        delete list.links[id];
    }

    /// @return Zero if the list is empty.
    function oldest(List storage list) internal view returns (uint128) {
        return next(list, 0);
    }

    /// @return Zero after the newest.
    function next(List storage list, uint128 id) internal view returns (uint128) {
        return list.links[id].newer;
    }
}
