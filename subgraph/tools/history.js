// The entity and the handler that keep one event.

// The GraphQL type that graph-ts gives a Solidity one.
function scalar(type) {
  const [, unsigned, bits] = /^(u?)int(\d+)$/.exec(type) ?? [];
  if (bits) return Number(bits) <= (unsigned ? 24 : 32) ? "Int" : "BigInt";
  if (/^(address|bytes\d*)$/.test(type)) return "Bytes";
  if (type === "bool") return "Boolean";
  if (type === "string") return "String";
  throw new Error(`the Solidity type ${type} has no GraphQL type here yet`);
}

// A struct's fields stand beside the event's own.
function fields(inputs, source) {
  return inputs.flatMap(({ name, type, indexed, components }) => {
    const value = `${source}.${name}`;
    if (type === "tuple") return fields(components, value);
    const field = name === "id" ? "subjectId" : name.replace(/^_/, "");
    // A log holds only the hash of an indexed text.
    if (indexed && type === "string") return { field, type: "Bytes!", value };
    if (!type.endsWith("[]")) return { field, type: `${scalar(type)}!`, value };
    const list = type === "address[]" ? `changetype<Bytes[]>(${value})` : value;
    return { field, type: `[${scalar(type.slice(0, -2))}!]!`, value: list };
  });
}

const PLACE = [
  { field: "blockNumber", type: "BigInt!", value: "event.block.number" },
  { field: "timestamp", type: "BigInt!", value: "event.block.timestamp" },
  { field: "transactionHash", type: "Bytes!", value: "event.transaction.hash" },
  { field: "logIndex", type: "BigInt!", value: "event.logIndex" },
];

// `hook` is the function that also applies the event to the state, if there is one.
export function history(contract, event, hook) {
  const entity = contract + event.name;
  const all = [...PLACE, ...fields(event.inputs, "event.params")];
  const schema = [
    `type ${entity} implements Event @entity(immutable: true) {`,
    "  id: Bytes!",
    ...all.map(({ field, type }) => `  ${field}: ${type}`),
    "}",
  ];
  const code = [
    `export function handle${entity}(event: ${contract}.${event.name}): void {`,
    `  const entity = new schema.${entity}(event.transaction.hash.concatI32(event.logIndex.toI32()));`,
    ...all.map(({ field, value }) => `  entity.${field} = ${value};`),
    "  entity.save();",
    ...(hook ? [`  ${hook}(event);`] : []),
    "}",
  ];
  return { entity, handler: `handle${entity}`, schema: schema.join("\n"), code: code.join("\n") };
}
