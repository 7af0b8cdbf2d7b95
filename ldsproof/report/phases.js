// One instruction: its lanes by phase and bank.

// The byte address of each lane of each instruction of an access.
class Issues {
  constructor(access, drawing) {
    this.access = access;
    this.waves = drawing.waves;
    this.size = drawing.wave_size;
    [this.active, this.addresses] = tabulate(access.lanes);
    this.instances = [];
    for (let instance = 0; instance * this.waves * this.size < this.active.length; instance++) {
      const ways = Array.from({ length: this.waves }, (_, wave) => this.judge(instance, wave).ways);
      if (Math.max(...ways) > 0) this.instances.push({ instance, ways });
    }
    this.ways = Math.max(0, ...this.instances.map(({ ways }) => Math.max(...ways)));
  }

  // Each active lane, as [lane, address].
  lanes(instance, wave) {
    const first = (instance * this.waves + wave) * this.size;
    const lanes = Array.from({ length: this.size }, (_, lane) => [lane, this.addresses[first + lane]]);
    return lanes.filter(([lane]) => this.active[first + lane]);
  }

  // Under the worst of the bankings: for each phase and bank, the lanes that want each dword.
  judge(instance, wave) {
    const lanes = this.lanes(instance, wave);
    const judged = this.access.bankings.map(({ banks, phases }) => {
      const asked = Array.from({ length: Math.max(...phases) + 1 }, () => []);
      let ways = 0;
      for (const [lane, address] of lanes) {
        for (let dword = Math.floor(address / 4); 4 * dword < address + this.access.bytes; dword++) {
          const wanted = (asked[phases[lane]][modulo(dword, banks)] ??= new Map());
          wanted.set(dword, [...(wanted.get(dword) ?? []), lane]);
          ways = Math.max(ways, wanted.size);
        }
      }
      return { banks, asked, ways };
    });
    return judged.sort((a, b) => b.ways - a.ways)[0] ?? { asked: [], ways: Math.min(lanes.length, 1) };
  }

  worst() {
    const found = this.instances.find(({ ways }) => ways.includes(this.ways));
    return { instance: found?.instance ?? 0, wave: found?.ways.indexOf(this.ways) ?? 0 };
  }
}

const waysText = (ways) => (ways > 1 ? `▲ ${ways}-way` : ways ? "no conflict" : "idle");

// `culprits` are the lanes that a counterexample names.
function phaseTable(issues, instance, wave, culprits) {
  const { access } = issues;
  const lanes = issues.lanes(instance, wave);
  if (!lanes.length) return faint("This wave does not issue it.");
  if (!access.bankings.length) {
    const starts = lanes.map(([, address]) => address);
    const span = `bytes ${grouped(Math.min(...starts))} to ${grouped(Math.max(...starts) + access.bytes - 1)}`;
    return faint(`It writes ${span}. Direct-to-LDS, asynchronous and TDM writes have no bank model.`);
  }
  const { banks, asked } = issues.judge(instance, wave);
  const payloadBanks = 2 ** Math.ceil(Math.log2(Math.max(1, access.bytes / 4)));
  const group = lanes.every(([, address]) => address % (4 * payloadBanks) === 0) ? payloadBanks : 1;
  const firsts = Array.from({ length: banks / group }, (_, column) => column * group);
  const cell = (wanted, bank) => {
    const groups = [...(wanted?.values() ?? [])];
    const node = element("td", {}, groups.length > 1 && element("div", {}, `▲${groups.length}`), groups.map((sharing) => element("div", {}, sharing.join(" "))));
    if (groups.length) node.style.background = bankColour(bank, banks);
    node.classList.toggle("conflict", groups.length > 1);
    node.classList.toggle("culprit", groups.length > 0 && culprits.length > 0 && culprits.every((lane) => groups.flat().includes(lane)));
    return node;
  };
  const heading = (text) => element("th", {}, text);
  const rows = asked.map((phase, number) => {
    const ways = Math.max(0, ...firsts.map((bank) => phase[bank]?.size ?? 0));
    return element("tr", {}, heading(`phase ${number}`), firsts.map((bank) => cell(phase[bank], bank)), heading(waysText(ways)));
  });
  const banksRow = element("tr", {}, heading("bank"), firsts.map((bank) => heading(group > 1 ? `${bank}-${bank + group - 1}` : `${bank}`)), heading(""));
  return element("div", { className: "wide" }, element("table", { className: "phases" }, banksRow, rows));
}

function conflictingLanes(issues, instance, wave) {
  const wanted = issues.judge(instance, wave).asked.flat();
  return new Set(wanted.filter((dwords) => dwords.size > 1).flatMap((dwords) => [...dwords.values()].flat()));
}
