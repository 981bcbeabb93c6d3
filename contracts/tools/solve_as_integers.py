"""Answers one SMT query from halmos with cvc5, whose wheel has no command line.

Bit-level solvers time out on 256-bit multiplication and division. cvc5 can restate them over the
integers.
"""

import sys

import cvc5

OPTIONS = {
    "produce-models": "true",
    "solve-bv-as-int": "sum",
    # Stronger reasoning about products of unknowns.
    "decision": "justification",
    "nl-ext-rbound": "true",
    "nl-ext-tplanes": "true",
    "nl-ext-tplanes-interleave": "true",
}


def main(query: str) -> None:
    terms = cvc5.TermManager()
    solver = cvc5.Solver(terms)
    for option, value in OPTIONS.items():
        solver.setOption(option, value)
    symbols = cvc5.SymbolManager(terms)
    parser = cvc5.InputParser(solver, symbols)
    parser.setFileInput(cvc5.InputLanguage.SMT_LIB_2_6, query)
    while not (command := parser.nextCommand()).isNull():
        print(command.invoke(solver, symbols), end="", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
