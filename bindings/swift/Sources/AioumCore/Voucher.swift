import Foundation

/// A ceiling on what a session's operator may take, in all.
public struct Voucher: Sendable, Hashable {
    public var domain: Domain
    public var sessionId: SessionId
    public var cumulativeAmount: BigUInt

    public init(domain: Domain, sessionId: SessionId, cumulativeAmount: BigUInt) {
        self.domain = domain
        self.sessionId = sessionId
        self.cumulativeAmount = cumulativeAmount
    }

    /// Its EIP-712 hash.
    public func digest() throws -> Data {
        try apply(rawVoucherDigest)
    }

    /// Its 65-byte signature.
    public func signed(by key: LocalSigner) throws -> Data {
        try apply(key.rawSignVoucher)
    }

    /// What a wallet is asked to sign for it, on a plain session.
    public func signingRequest() throws -> SigningRequest {
        try apply(rawVoucherRequest)
    }

    /// Who made `signature`. It refuses exactly the signatures that the contract refuses.
    public func recoverSigner(from signature: Data) throws -> Address {
        try apply {
            try rawRecoverVoucherSigner(
                chainId: $0, paymentManager: $1, sessionId: $2, amount: $3, signature: signature)
        }
    }

    private func apply<T>(_ function: (UInt64, Data, Data, Data) throws -> T) rethrows -> T {
        try function(
            domain.chainId, Data(domain.paymentManager.utf8), Data(sessionId.description.utf8),
            Data(cumulativeAmount.description.utf8))
    }
}
