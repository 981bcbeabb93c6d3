// Pays for one call from a wallet. Start the devnet first, with `aioum devnet up`.
import Aioum
import Foundation

/// Stands for an app's own wallet, which would ask its user and sign in its secure store.
struct Wallet: Signer {
    let key: LocalSigner
    var address: Address { key.address }

    func sign(_ request: SigningRequest) async throws -> Data {
        print("signing:", request.summary)
        return try key.signDigest(digest: request.digest)
    }
}

let node = CommandLine.arguments.dropFirst().first ?? "http://127.0.0.1:8546"
let secret = ProcessInfo.processInfo.environment["AIOUM_PRIVATE_KEY"] ?? ""
let wallet = Wallet(key: try LocalSigner.fromHex(key: secret))

let agent = try await Agent(network: "devnet", budget: "5 USDC", signer: wallet)
let result = try await agent.call(node, tool: "wordcount", arguments: ["text": "pay per call"])
print(result.text, "for", result.bill.price)
try await agent.close()  // settles, takes the refund and rates the operator
