/// A session id or a number of base units. These are too wide for `UInt64`, so the digits are kept.
public struct BigUInt: Sendable, Hashable, LosslessStringConvertible {
    public let description: String

    /// Reads decimal digits and nothing else.
    public init?(_ digits: String) {
        guard !digits.isEmpty, digits.allSatisfy({ $0.isASCII && $0.isNumber }) else { return nil }
        let significant = digits.drop { $0 == "0" }
        description = significant.isEmpty ? "0" : String(significant)
    }

    public init(_ value: some UnsignedInteger) {
        description = String(value)
    }
}

extension BigUInt: ExpressibleByIntegerLiteral {
    public init(integerLiteral value: UInt64) {
        self.init(value)
    }
}

extension BigUInt: Comparable {
    public static func < (a: BigUInt, b: BigUInt) -> Bool {
        (a.description.count, a.description) < (b.description.count, b.description)
    }
}

extension UInt64 {
    /// Nil if it does not fit.
    public init?(_ number: BigUInt) {
        self.init(number.description)
    }
}
