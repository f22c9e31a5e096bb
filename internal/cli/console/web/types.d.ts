// What the routes under /api answer.

export interface Counts { events?: number; facts?: number; dead_letters?: number; skipped?: number; recovered?: number; discarded?: number }
export interface Chart {
  since: number; until: number; from: number; step: number; facts: number[]; skipped: number[]; failures: number[]; is_estimate: boolean;
}
export interface Glance {
  name: string; error?: string; facts_table: string; dead_letters_table: string; ledger_table: string; totals: Counts; open: number; chart: Chart;
  has_run: boolean; last_landing?: string; is_silent: boolean; is_unfinished: boolean; as_of?: string; waiting?: number; is_pending?: boolean;
  is_broken?: boolean; standing?: Standing;
}
export interface Standing {
  rate: number; lag: { source: string; amount: number; unit: string }[]; knows_sources: boolean; complete_through: string | null;
  tables: { name: string; rows: number; incomplete?: boolean }[]; audit: { time: string; problems: string[] | null } | null; error?: string; as_of: string;
}
export interface Status { read_only: boolean; place: string; run: Run | null }

export interface Repair { jq?: string; replace?: string; with?: string }
export interface Cure { recovers: number; tried: number; reading?: string; causes: string[]; repair: Repair; edits?: { line: number; under?: string; yaml: string }[] }
export interface Group {
  fingerprint: string; error_type: string; error_message: string; route?: string; count: number; share: number | null;
  first_seen: string; last_seen: string; sparkline: number[];
  suggestion: Cure | null; contract_change?: Cure; choices?: Cure[];
}
export interface Summary { open: number; from?: string; to?: string; groups: Group[] }
export interface Action extends Counts { time: string; command_line: string; failed?: number; held?: number }

export interface Pick { since?: string; until?: string; fingerprint?: string; id?: string; digest?: string }
export interface Actions { pick: Pick; read_only: boolean; contract: string; why_held?: string; has_dedupe?: boolean }
export interface View { lines: { parts: string[]; notes?: string[]; gap?: number }[]; problems: string[]; is_cut: boolean }

interface Failures {
  version: string; since?: string; summary: Summary; group_count: number; actions: Actions;
  in_range: Counts; all_time: Counts; open_by_group: Record<string, number>;
}
export interface StreamPage extends Failures {
  stream: Glance; place: string; history: Action[]; other_facts: number; erased_facts: number; removed_dead_letters: number;
  tables: { name: string; facts: number; routes: string[]; on_demand: boolean; added_columns: number; overflows: boolean }[];
  drift: { path: string; count: number; looks_like?: string; field?: string; first_seen: string; last_seen: string }[];
}
export interface GroupPage extends Failures { trouble: string; contract: string }
export interface LetterPage {
  version: string; status: string; fingerprint: string; facts: [string, string][]; history: { time: string; text: string }[]; payload: View; actions: Actions;
}
export interface Findings {
  stream: string; more: boolean; error?: string; refused?: boolean; facts: { table: string; row: View }[];
  dead_letters: ({ id: string } & Omit<LetterPage, "version" | "fingerprint" | "actions">)[];
}
export interface Preview {
  letters: { id: string; recovered: boolean }[]; index: number; recovers: number;
  before: View; after?: View; row?: View; why: string; skip: string; command: string; contract: string;
}
export interface Run {
  id: string; action: string; stream: string; selected: number; state: "running" | "done" | "cancelled" | "failed"; read: number; progress: number;
  recovered?: number; discarded?: number; failed?: number; held?: number; duplicates?: number; skipped?: number; open?: number | null; error?: string;
}

/** What a link says: its stream, then a group or a letter, and the options after the question mark. */
export interface Place { stream: string; kind: string; key: string; options: URLSearchParams }
export type Child = Node | string | false | null | undefined;
/** The dead letters that a replay or a discard would take, as they were shown. */
export interface Target { stream: string; actions: Actions; count: number; scope: string }
/** Reads a page's figures, each time that it is called. One without a version is read again at each look. */
export type Page = (signal: AbortSignal) => Promise<{ version?: string; sections: (Element | false | undefined)[] }>;
