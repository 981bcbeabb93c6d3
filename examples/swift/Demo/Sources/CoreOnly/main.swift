// Pays for a call with the core alone: all networking is URLSession's.
//
//     AIOUM_PRIVATE_KEY=0x... swift run CoreOnly ~/.aioum/devnet/deployments.json
import AioumCore
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

let file = try String(contentsOfFile: CommandLine.arguments[1], encoding: .utf8)
let deployments = try Deployments(json: file)
let domain = deployments.domain()
let node = URL(string: deployments.entry(name: "nodeUrl")!)!
let chain = URL(string: deployments.entry(name: "rpcUrl")!)!
let facilitator = URL(string: deployments.entry(name: "facilitatorUrl")!)!
let secret = ProcessInfo.processInfo.environment["AIOUM_PRIVATE_KEY"] ?? ""
let wallet: any Signer = try LocalSigner.fromHex(key: secret)

@discardableResult
func post(_ request: Request, to server: URL) async throws -> (Data, URLResponse) {
    try await URLSession.shared.data(for: request.urlRequest(to: server))
}

// Trust the node only as far as the chain agrees with it.
let offers = try await post(.unpaid(tool: "wordcount", arguments: "{}"), to: node).0
let offer = readOffers(body: offers)[0]
let listing = try await post(offerQuery(deployments: deployments, offer: offer), to: chain).0
let nodeKey = try checkOffer(deployments: deployments, offer: offer, answer: listing)
let nonce = try randomBytes32()
let helloURL = URL(string: try helloPath(nonce: nonce), relativeTo: node)!
let hello = try await URLSession.shared.data(from: helloURL).0
let verified = try VerifiedNode(
    domain: domain, operator: offer.operator, nodeKey: nodeKey, nonce: nonce, answer: hello)

// The wallet signs once. Store the session key and payer.save() before the deposit is sent.
let sessionKey = try LocalSigner(key: randomBytes32())
let terms = Terms(
    client: wallet.address, serviceId: offer.serviceId, operator: offer.operator,
    asset: offer.asset, deposit: try Amount("5 USDC").units, sessionKey: sessionKey.address,
    maxPrice: offer.price, salt: try randomBytes32())
let payer = try Payer(
    node: verified, sessionId: sessionId(domain: domain, terms: terms), sessionKey: sessionKey,
    price: offer.price, deposited: terms.deposit, window: offer.price)
let health = try await URLSession.shared.data(from: facilitator.appendingPathComponent("health")).0
let authorization = try Authorization(
    domain: domain, asset: .usdc, terms: terms, token: TokenDomain(name: "USD Coin", version: "2"),
    expires: UInt64(Date().timeIntervalSince1970) + 3600
).forFacilitator(health: health)
let signature = try await wallet.sign(authorization.signingRequest())
try await post(authorization.signed(signature: signature), to: facilitator)

let request = try payer.call(tool: "wordcount", arguments: #"{"text": "pay per call"}"#)
let answer = try payer.receive(request, reply: await post(request, to: node))
print(answer.ending, answer.response)

try await post(payer.settleAndRate(score: 100), to: node)
