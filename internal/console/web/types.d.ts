// What the routes under /api answer.

export interface Counts { events?: number; facts?: number; dead_letters?: number; skipped?: number; recovered?: number; discarded?: number }
export interface Chart { from: number; step: number; facts: number[]; failures: number[] }
export interface Glance {
  name: string; error?: string; facts_table: string; dead_letters_table: string;
  totals: Counts; open: number; last_commit?: string; chart: Chart;
}

export interface Repair { jq?: string; replace?: string; with?: string }
export interface Cure { recovers: number; tried: number; reading?: string; causes: string[]; repair: Repair; edits?: { line: number; yaml: string }[] }
export interface Group {
  fingerprint: string; error_type: string; error_message: string; count: number; share: number | null;
  first_seen: string; last_seen: string; sparkline: number[];
  suggestion: Cure | null; contract_change?: Cure; choices?: Cure[];
}
export interface Summary { open: number; from?: string; to?: string; groups: Group[] }
export interface Action extends Counts { time: string; text: string; failed?: number; held?: number }

export interface Pick { since?: string; until?: string; fingerprint?: string; id?: string }
export interface Actions { pick: Pick; read_only: boolean; why_held?: string; running?: string }
export interface View { lines: { parts: string[]; notes?: string[] }[]; problems: string[]; is_cut: boolean }

export interface StreamPage { stream: Glance; summary: Summary; group_count: number; history: Action[]; actions: Actions }
export interface GroupPage { summary: Summary; trouble: string; contract: string; actions: Actions }
export interface LetterPage {
  status: string; fingerprint: string; facts: [string, string][]; history: { time: string; text: string }[]; payload: View; actions: Actions;
}
export interface Preview {
  letters: { id: string; recovered: boolean }[]; index: number; recovers: number;
  before: View; after?: View; row?: View; why: string; skip: string; command: string;
}
export interface Run {
  id: string; action: string; state: "running" | "done" | "cancelled" | "failed"; read: number; progress: number;
  recovered?: number; discarded?: number; failed?: number; held?: number; error?: string;
}

/** What a link says: its stream, then a group or a letter, and the options after the question mark. */
export interface Place { stream: string; kind: string; key: string; options: URLSearchParams }
export type Child = Node | string | false | null | undefined;
