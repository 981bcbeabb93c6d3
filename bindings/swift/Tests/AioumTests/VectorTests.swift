import AioumCore
import Foundation
import Testing

/// One object of the shared vectors.
struct Case {
    let fields: [String: Any]

    static func read(_ kind: String) throws -> Any {
        let file = URL(fileURLWithPath: #filePath + "/../../../../../vectors/vectors.json").standardized
        let all = try JSONSerialization.jsonObject(with: Data(contentsOf: file)) as? [String: Any]
        return try #require(all?[kind])
    }

    static func all(_ kind: String) throws -> [Case] {
        try #require(read(kind) as? [[String: Any]]).map(Case.init)
    }

    subscript(name: String) -> String { fields[name] as? String ?? "\(fields[name]!)" }
    func number(_ name: String) -> BigUInt { BigUInt(self[name])! }
    func part(_ name: String) -> Case { Case(fields: fields[name] as! [String: Any]) }
    func json() throws -> Data { try JSONSerialization.data(withJSONObject: fields) }

    func bytes(_ name: String) -> Data {
        let digits = self[name].dropFirst(2).map { UInt8($0.hexDigitValue!) }
        return Data(stride(from: 0, to: digits.count, by: 2).map { digits[$0] << 4 | digits[$0 + 1] })
    }

    var domain: Domain {
        Domain(chainId: UInt64(number("chainId"))!, paymentManager: self["paymentManager"])
    }

    var voucher: Voucher {
        Voucher(domain: domain, sessionId: number("sessionId"), cumulativeAmount: number("cumulativeAmount"))
    }
}

/// The name of the error's case.
func failure(_ body: () throws -> Any) -> String? {
    do { _ = try body() } catch { return Mirror(reflecting: error).children.first?.label }
    return nil
}

@Test func vouchers() throws {
    for it in try Case.all("vouchers") {
        #expect(try it.voucher.digest() == it.bytes("digest"))
        #expect(try it.voucher.signingRequest().digest == it.bytes("digest"))
        #expect(try it.voucher.signed(by: .fromHex(key: it["key"])) == it.bytes("signature"))
        #expect(try it.voucher.recoverSigner(from: it.bytes("signature")) == it["signer"])
    }
    for it in try Case.all("rejectedSignatures") {
        #expect(failure { try it.voucher.recoverSigner(from: it.bytes("signature")) } == "InvalidSignature")
    }
}

@Test func sessions() throws {
    for it in try Case.all("sessions") {
        let given = it.part("terms")
        let terms = Terms(
            client: given["client"], serviceId: UInt64(given.number("serviceId"))!,
            operator: given["operator"], asset: given["asset"], deposit: given.number("deposit"),
            sessionKey: given["sessionKey"], maxPrice: given.number("maxPrice"), salt: given.bytes("salt"))
        #expect(try sessionId(domain: it.domain, terms: terms) == it.number("sessionId"))
        let usdc = TokenDomain(name: "USD Coin", version: "2")
        for (token, digest) in [(usdc, "eip3009Digest"), (nil, "permit2Digest")] {
            let authorization = try Authorization(
                domain: it.domain, asset: .usdc, terms: terms, token: token,
                expires: UInt64(it.number("expires"))!)
            #expect(authorization.signingRequest().digest == it.bytes(digest))
        }
    }
}

@Test func amounts() throws {
    for it in try Case.all("amounts") {
        let amount = try Amount(it["text"])
        #expect(amount == Amount(asset: Currency(rawValue: it["asset"])!, units: it.number("units")))
        #expect("\(amount)" == it["printed"])
    }
    for it in try Case.all("rejectedAmounts") {
        #expect(failure { try Amount(it["text"]) } == "InvalidAmount")
    }
}

@Test func challenges() throws {
    for it in try Case.all("challenges") {
        let expected = Challenge(
            network: it["network"], asset: it["asset"], amount: it.number("amount"), payTo: it["payTo"])
        #expect(try parseChallenge(header: it["header"]) == expected)
    }
    for it in try Case.all("rejectedChallenges") {
        #expect(failure { try parseChallenge(header: it["header"]) } == "InvalidChallenge")
    }
}

@Test func aBoundCallAcrossARestart() throws {
    let it = Case(fields: try #require(Case.read("boundCall") as? [String: Any]))
    let (hello, payment) = (it.part("hello"), it.part("payment"))
    let key = try LocalSigner.fromHex(key: it["sessionKey"])
    let node = try VerifiedNode(
        domain: it.domain, operator: hello["operator"],
        nodeKey: LocalSigner.fromHex(key: it["nodeKey"]).address, nonce: hello.bytes("nonce"),
        answer: hello.json())
    let first = try Payer(
        node: node, sessionId: payment.number("sessionId"), sessionKey: key, price: 1_000_000,
        deposited: 5_000_000, window: 1_000_000)
    let request = try first.call(tool: it["tool"], arguments: it["arguments"], callId: payment.bytes("callId"))
    #expect(request.body().contains(payment["mac"]))

    let payer = try Payer.restore(saved: first.save(), sessionKey: key)
    let response = Data(it["response"].utf8)
    let answer = try payer.receive(
        request: payer.cancel(callId: payer.openCalls()[0]), status: 200,
        receipt: it.part("receipt").json().base64EncodedString(), body: response)
    #expect(answer == Answer(ending: .delivered, response: it["response"]))
    #expect(payer.tally() == Tally(paid: 1_000_000, lost: 0, signed: 1_000_000))
}

@Test func numbers() {
    #expect(BigUInt("007") == 7 && BigUInt("9")! < 10)
    #expect(["", "-1", "1.0", "٣"].allSatisfy { BigUInt($0) == nil })
    #expect(UInt64(BigUInt("18446744073709551616")!) == nil)
}

@Test func anErrorReadsAsOneSentence() {
    #expect { try Amount("5") } throws: { $0.localizedDescription.hasPrefix("\"5\" names no asset") }
}
