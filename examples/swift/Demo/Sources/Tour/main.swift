// Parallel calls, a failed tool, a restart and the end of the budget.
//
// Run `Tour NODE STATE_DIR first`, stop it at any point, and run `Tour NODE STATE_DIR second`.
import Aioum
import Foundation

guard CommandLine.arguments.count == 4 else { fatalError("usage: Tour NODE STATE_DIR first|second") }
let node = CommandLine.arguments[1]
let key = try LocalSigner.fromHex(key: ProcessInfo.processInfo.environment["AIOUM_PRIVATE_KEY"] ?? "")

var options = Agent.Options()
options.deposit = "7 USDC"
options.stateDirectory = URL(fileURLWithPath: CommandLine.arguments[2])
let agent = try await Agent(network: "devnet", budget: "7.5 USDC", signer: key, options: options)

@MainActor func echo(_ text: String) async throws -> String {
    try await agent.call(node, tool: "echo", arguments: ["text": text]).text
}

if CommandLine.arguments[3] == "first" {
    print("paid:", try await echo("hello"))
    let calls = ["a", "b", "c", "d"].map { text in Task { try await echo(text) } }
    var texts: [String] = []
    for call in calls { texts.append(try await call.value) }
    print("parallel:", texts.joined(separator: " "))
    do {
        try await agent.call(node, tool: "echo")
    } catch AioumError.ToolFailed {
        print("failed tool: spent", try await agent.spent)
    }
    print("paid:", try await echo("suspend me"))
    fflush(nil)
    _ = try await echo("kill me")
} else {
    print("paid:", try await echo("again"))
    do {
        _ = try await echo("one too many")
    } catch AioumError.BudgetExceeded(_, _, _, _, let price) {
        print("refused: \(price) with \(try await agent.remaining) left")
    }
    try await agent.close()
    print("closed: spent", try await agent.spent)
}
