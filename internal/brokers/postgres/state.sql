CREATE SCHEMA chandler;

CREATE TABLE chandler.format (version integer NOT NULL);
INSERT INTO chandler.format VALUES (1);

CREATE TABLE chandler.instances (
	id         text PRIMARY KEY,
	label      text NOT NULL,
	database   text NOT NULL UNIQUE,
	state      text NOT NULL CHECK (state IN ('creating', 'ready', 'deleting')),
	plan_id    text NOT NULL,
	limits     jsonb NOT NULL,
	extensions text[] NOT NULL,
	created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE chandler.bindings (
	instance_id      text NOT NULL REFERENCES chandler.instances,
	id               text NOT NULL,
	role             text NOT NULL UNIQUE,
	-- The server makes the password, so that it is in no statement, and so in no log.
	password         text NOT NULL DEFAULT replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', ''),
	state            text NOT NULL CHECK (state IN ('creating', 'ready', 'deleting')),
	access           text NOT NULL CHECK (access IN ('read-write', 'read-only')),
	lifetime_seconds bigint NOT NULL,
	predecessor_id   text NOT NULL,
	created_at       timestamptz NOT NULL DEFAULT now(),
	expires_at       timestamptz,
	PRIMARY KEY (instance_id, id)
);

-- Roles that nobody can log in as any more, and that are still to be dropped.
CREATE TABLE chandler.retired_roles (
	role        text PRIMARY KEY,
	instance_id text NOT NULL,
	database    text NOT NULL,
	-- The role that gets what this one owns in the database. Empty once the instance is gone.
	heir        text NOT NULL,
	reason      text NOT NULL DEFAULT '',
	next_try    timestamptz NOT NULL DEFAULT now()
);
