// The page's state. Every value is immutable, so an earlier state is all that Undo needs.

/** A lane's fields, as in a case. */
interface Lane {
  tokenizer: string;
  name?: string;
  recipe?: string;
  template?: string;
  /** No field of a case: only the Serving box sets it, so that nobody else names a server for us to call. */
  serving?: { source: string; model?: string; attempt?: string };
  options?: Record<string, unknown>;
  [field: string]: any;
}

/** As `Lane.edited` takes them on the server: a group is merged key by key, and null removes a key. */
type Changes = Record<string, any>;

/** A lane, with what only the page knows of it. */
interface Slot {
  id: string;
  lane: Lane;
  /** Of an uploaded tokenizer. */
  files?: string[];
  /** Someone else chose its tokenizer, so its repo's code does not run. */
  isForeign?: boolean;
  /** The config that filled it. */
  config?: { text: string; summary: string; missingModel: string | null; fields: Changes };
  /** By tokenizer: the settings that were made for it, while the lane has another. */
  aside?: Record<string, Changes>;
  /** Its settings came from files that name no tokenizer that is here, so they are meant for the next one. */
  awaitsTokenizer?: boolean;
}

/** By slot: what holds for one example or dataset alone, for as long as the lane keeps that trainer. */
type Decided = Record<string, { trainer: string; changes: Changes }>;

type FormName = "text" | "prompt" | "chat" | "preference" | "choices" | "pair" | "tokens" | "json";

interface Example {
  id: string;
  /** JSON, or whatever was pasted: the server reads it. */
  text: string;
  form: FormName;
  /** Whether the user ticked Escapes. It is "needed" while a text that had a carriage return is edited. */
  escapes?: boolean | "needed";
  decided: Decided;
  /** How it was before it was put into another form, until it is edited there. */
  before?: { text: string; form: FormName };
}

interface Data {
  id: string;
  name: string;
  source: { upload?: string; path?: string; sample_file?: string } | null;
  /** These two lead from the data's own name to the usual one. */
  columns: Record<string, string>;
  roles: Record<string, string>;
  encoding: string;
  /** Of the ids in a flat token file. */
  dtype?: string;
  sample?: number;
  /** The column by whose values tokenizers are compared. */
  groupBy?: string;
  datasetInfo?: string;
  decided: Decided;
}

interface Subjects {
  inspect: Example;
  dataset: Data;
}

/** A tab that judges something. */
type Place = keyof Subjects;
type Tab = Place | "tokenizer";

/** Something that a tab shows in place of the user's own example or data, which stay as they are. */
interface Visit<Subject> {
  kind: "sample" | "case" | "run" | "row";
  title: string;
  subject: Subject;
  slots: Slot[];
  usesSetup: boolean;
  note?: string;
  run?: WholeRun;
  /** Which of the run's examples is shown. With none, the whole run is. */
  part?: string;
}

interface WholeRun {
  html: string;
  verdict: string;
  /** By the row's number, and the measured ones under "steps". */
  examples: Record<string, string>;
  /** Which of those stands for the run in a link or a picture. */
  gravest?: string;
  /** Only of two runs that are compared: their picture and Markdown. */
  sheet?: Answer;
}

interface State {
  /** The user's own lanes. The first is the set-up, and the others are there to compare with it. */
  setup: Slot[];
  own: Subjects;
  visits: { [P in Place]: Visit<Subjects[P]> | null };
}

/** What a reload keeps and Undo leaves alone. */
interface Session {
  /** Names this browser tab's uploads. It is secret, and never part of a link or a case. */
  key: string;
  tab: Tab;
  /** The slot that the Tokenizer tab shows, for as long as Inspect's guest is the one `beside` it. */
  examined: { slot?: string; beside?: string };
  view: { ids: boolean; lanes_apart: boolean };
  paging: { example: string; pages: Record<string, number> };
  audits: Partial<Record<"own" | "sample", Asked>>;
  datasetUploads: string[];
  link: string;
}

/** An audit as it was started. */
interface Asked {
  data: string;
  slots: Slot[];
  request: Record<string, unknown>;
  attempt: string;
}

/** What the server sent. A failure has `error`, and `lost` if the server is gone. */
interface Answer {
  error?: string;
  lost?: boolean;
  [field: string]: any;
}

interface Field {
  name: string;
  hint?: string;
  default?: unknown;
  control: "choice" | "text" | "json";
  choices?: unknown[];
}

interface Recipe {
  name: string;
  pinned: string;
  /** Empty for a generic recipe. */
  trainer: string;
  version: string | null;
  summary: string;
  limit_name: string;
  limit: number | null;
  options: Field[];
}

interface Sample {
  title: string;
  downloads: string[];
  dataset: string | null;
  example: string;
  lanes: Lane[];
}

/** What this server offers. */
interface Catalogue {
  opening: Sample;
  samples: Record<string, Sample[]>;
  datasets: Sample[];
  recipes: Recipe[];
  tokenizer_options: string[];
  overrides: Field[];
  model: Field[];
  suggestions: string[];
  most_lanes: number;
  upload_bytes: number | null;
  dataset_bytes: number | null;
  dataset_limits: string;
  is_public: boolean;
  may_run_code: boolean;
}

interface Drawing {
  selector: string;
  properties: Record<string, any>;
  children: (Drawing | Element | string)[];
}

type Child = Drawing | Element | string | false | null | undefined | Child[];
