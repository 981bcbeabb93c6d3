// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

// slither-disable-start erc20-interface
/// @notice The devnet's USDT, with the habits of Tether on Ethereum: no permit, no return values, and an allowance
/// that must be set to zero before it is changed.
contract DevUSDT {
    string public constant name = "Tether USD";
    string public constant symbol = "USDT";
    uint8 public constant decimals = 6;

    uint256 public totalSupply;
    mapping(address account => uint256) public balanceOf;
    mapping(address owner => mapping(address spender => uint256)) public allowance;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event Approval(address indexed owner, address indexed spender, uint256 value);

    error ERC20InsufficientBalance(address sender, uint256 balance, uint256 needed);
    error ERC20InsufficientAllowance(address spender, uint256 allowance, uint256 needed);
    error AllowanceNotZero(uint256 allowance);

    constructor(address[] memory holders, uint256 balance) {
        totalSupply = holders.length * balance;
        for (uint256 i = 0; i < holders.length; i++) {
            balanceOf[holders[i]] += balance;
            emit Transfer(address(0), holders[i], balance);
        }
    }

    function approve(address spender, uint256 value) external {
        uint256 allowed = allowance[msg.sender][spender];
        require(value == 0 || allowed == 0, AllowanceNotZero(allowed));
        allowance[msg.sender][spender] = value;
        emit Approval(msg.sender, spender, value);
    }

    function transfer(address to, uint256 value) external {
        _transfer(msg.sender, to, value);
    }

    function transferFrom(address from, address to, uint256 value) external {
        uint256 allowed = allowance[from][msg.sender];
        require(value <= allowed, ERC20InsufficientAllowance(msg.sender, allowed, value));
        if (allowed != type(uint256).max) allowance[from][msg.sender] = allowed - value;
        _transfer(from, to, value);
    }

    function _transfer(address from, address to, uint256 value) private {
        require(value <= balanceOf[from], ERC20InsufficientBalance(from, balanceOf[from], value));
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }
}
// slither-disable-end erc20-interface
