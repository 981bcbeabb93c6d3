import Foundation

/// An asset that calls are paid in.
public enum Currency: String, Sendable, CaseIterable {
    case usdc = "USDC"
    case usdt = "USDT"
    case eth = "ETH"
}

extension Amount: CustomStringConvertible {
    /// Reads text such as `2.01 USDC` exactly.
    public init(_ text: String) throws {
        self = try parseAmount(text: text)
    }

    /// Such as `2.01 USDC`.
    public var description: String {
        (try? formatAmount(amount: self)) ?? "\(units) base units of \(asset.rawValue)"
    }
}

extension AioumError: LocalizedError {
    public var errorDescription: String? { description }
}
