// Evaluates a layout's formulas, with Python's meaning for every integer operation.

const MAX_POINTS = 1 << 21;

const fits32 = (a, b) => a === (a | 0) && b === (b | 0);
const OPERATIONS = {
  add: (a, b) => a + b,
  mul: (a, b) => a * b,
  div: (a, b) => Math.floor(a / b),
  rem: (a, b) => ((a % b) + b) % b,
  and: (a, b) => (fits32(a, b) ? a & b : Number(BigInt(a) & BigInt(b))),
  or: (a, b) => (fits32(a, b) ? a | b : Number(BigInt(a) | BigInt(b))),
  xor: (a, b) => (fits32(a, b) ? a ^ b : Number(BigInt(a) ^ BigInt(b))),
  lt: (a, b) => +(a < b),
  eq: (a, b) => +(a === b),
  min: Math.min,
  max: Math.max,
};

function pointCount(program) {
  return program.ranges.reduce((count, [lo, hi]) => count * (hi - lo + 1), 1);
}

function compute(values, [op, first, ...rest]) {
  if (op === "exp2") return () => 2 ** values[first];
  if (op === "select") return () => values[values[first] ? rest[0] : rest[1]];
  const operation = OPERATIONS[op];
  return () => {
    let value = values[first];
    for (const operand of rest) value = operation(value, values[operand]);
    return value;
  };
}

// One array for each output, over every point; the last variable changes fastest.
// A node is computed again only when the last of its variables has changed.
function tabulate(program) {
  const { ranges, nodes, outputs } = program;
  const values = new Float64Array(ranges.length + nodes.length);
  const levels = ranges.map((_, level) => level);
  const due = ranges.map(() => []);
  nodes.forEach((node, number) => {
    const position = ranges.length + number;
    const isConstant = typeof node === "number";
    levels[position] = isConstant ? 0 : Math.max(...node.slice(1).map((operand) => levels[operand]));
    due[levels[position]].push({ position, value: isConstant ? () => node : compute(values, node) });
  });
  const tables = outputs.map(() => new Float64Array(pointCount(program)));
  let point = 0;
  (function visit(level) {
    for (values[level] = ranges[level][0]; values[level] <= ranges[level][1]; values[level]++) {
      for (const node of due[level]) values[node.position] = node.value();
      if (level + 1 < ranges.length) {
        visit(level + 1);
      } else {
        for (let output = 0; output < outputs.length; output++) tables[output][point] = values[outputs[output]];
        point++;
      }
    }
  })(0);
  return tables;
}

// The counters of an access's n-th instruction, as [name, value] pairs. Those that never change are left out.
function countersOf(access, instance) {
  const pairs = [];
  for (const [name, lo, hi] of [...access.counters].reverse()) {
    if (hi > lo) pairs.unshift([name, lo + (instance % (hi - lo + 1))]);
    instance = Math.floor(instance / (hi - lo + 1));
  }
  return pairs;
}

function instanceOf(access, counters) {
  return access.counters.reduce((n, [name, lo, hi]) => n * (hi - lo + 1) + (counters[name] ?? lo) - lo, 0);
}

function countersText(access, instance) {
  return countersOf(access, instance).map((pair) => pair.join("=")).join(", ");
}
