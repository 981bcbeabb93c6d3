// One caller in Swift. Run `call NODE`. It prints names and seconds.
import Aioum

let (warmUp, window) = (Duration.milliseconds(200), Duration.milliseconds(700))
let large = String(String(repeating: "pay per call ", count: 80_000).prefix(1_000_000))
let node = CommandLine.arguments[1]
let agent = try await Agent(network: "devnet", budget: "1000 USDC")

/// As in C, the arguments are JSON text already.
func medianTime(_ agent: Agent, _ node: String, _ text: String, for window: Duration) async throws
    -> Double
{
    let (json, end) = (#"{"text":"\#(text)"}"#, ContinuousClock.now + window)
    var times: [Duration] = []
    while case let start = ContinuousClock.now, start < end {
        let result = try await agent.call(node, tool: "echo", json: json)
        precondition(result.text == text)
        times.append(.now - start)
    }
    return times.sorted()[times.count / 2] / .seconds(1)
}

for (name, text) in [("call", "pay per call"), ("large", large)] {
    _ = try await medianTime(agent, node, text, for: warmUp)
    print(name, try await medianTime(agent, node, text, for: window))
}
try await agent.close()
