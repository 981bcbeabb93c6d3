import Foundation

/// An account that signs and keeps its key. It is asked once for each deposit.
public protocol Signer: Sendable {
    /// The account that pays and is refunded.
    var address: Address { get }

    /// Shows `request.summary`, and signs `request.digest` or throws to decline. It may take as
    /// long as a person needs. A smart account gives what its ERC-1271 check takes.
    func sign(_ request: SigningRequest) async throws -> Data
}

extension LocalSigner: Signer {
    public var address: Address { account() }

    public func sign(_ request: SigningRequest) throws -> Data {
        try signDigest(digest: request.digest)
    }
}
