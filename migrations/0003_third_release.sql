-- Upgrades of stored data that need Rust. `store/upgrades.rs` works the rows off and deletes them.
CREATE TABLE pending_upgrades (
    step text NOT NULL,
    -- The id of the row that the step works on.
    subject bigint NOT NULL,
    PRIMARY KEY (step, subject)
);

-- Schema 2 marked the runs that must be merged again with a null.
INSERT INTO pending_upgrades (step, subject)
SELECT 'merge_run', id
FROM runs
WHERE contested_tests IS NULL AND NOT pruned;

UPDATE runs
SET contested_tests = '{}', contested_statuses = '{}'
WHERE contested_tests IS NULL;

DROP INDEX runs_to_merge_again;
ALTER TABLE runs
    ALTER contested_tests SET NOT NULL,
    ALTER contested_statuses SET NOT NULL;

-- The tests with lower ids may be spelled as onpar 0.1 read them. See `store/old_spellings.rs`.
ALTER TABLE catalogs ADD first_release_tests integer NOT NULL DEFAULT 0;

-- Only the parts of onpar 0.1 lack the key `is_pytorch`.
UPDATE catalogs
SET first_release_tests = tests
WHERE project_id IN (
    SELECT runs.project_id
    FROM runs
    JOIN uploads ON uploads.run_id = runs.id
    JOIN parts ON parts.upload_id = uploads.id
    WHERE parts.findings -> 'is_pytorch' IS NULL
);

-- Only PyTorch's layout gave a part a job id or the times of its suites.
UPDATE parts
SET findings = findings || '{"is_pytorch": true}'
WHERE findings -> 'is_pytorch' IS DISTINCT FROM 'true'
    AND (findings ->> 'job_id' IS NOT NULL OR findings -> 'suite_millis' <> '{}');

-- A note had the keys of its first cover beside its own, and any further covers under `more`.
UPDATE notes
SET note = jsonb_build_object(
    'covers', jsonb_build_array(note - 'more' - 'edits' - 'reason')
        || coalesce(note -> 'more', '[]'),
    'edits', note -> 'edits',
    'reason', note -> 'reason'
);

-- A cursor without a revision belongs to a project from before there were events. It starts from
-- now, so that the project's past raises none.
UPDATE event_cursors
SET revision = projects.revision,
    state = jsonb_build_object(
        'since', now(),
        'day', (now() AT TIME ZONE 'UTC')::date,
        'series', '{}'::jsonb
    )
FROM projects
WHERE projects.id = event_cursors.project_id AND event_cursors.revision IS NULL;

ALTER TABLE event_cursors ALTER revision SET NOT NULL;

-- An upload was tested when its files say, else at the time that it gave, else when it arrived.
WITH reported AS (
    SELECT upload_id, max((findings -> 'span' ->> 'end')::bigint) AS end_millis
    FROM parts
    GROUP BY upload_id
),
known AS (
    SELECT uploads.id, end_millis / 1000.0 AS reported_seconds,
        (tags ->> 'time')::timestamptz AS given,
        (receipt -> 'uploaded' ->> 'at')::timestamptz AS arrived
    FROM uploads
    LEFT JOIN reported ON reported.upload_id = uploads.id
),
tested AS (
    SELECT id,
        greatest(given, least(arrived, coalesce(to_timestamp(reported_seconds), given))) AS time
    FROM known
)
UPDATE uploads
SET tags = tags || jsonb_build_object('first_tested', tested.time, 'last_tested', tested.time)
FROM tested
WHERE tested.id = uploads.id;

-- If a run has uploads on the default branch, its times come from those alone.
WITH ranked AS (
    SELECT run_id, uploads.tags,
        rank() OVER (
            PARTITION BY run_id
            ORDER BY uploads.tags -> 'branches' ? (settings ->> 'default_branch') DESC NULLS LAST
        ) AS rank
    FROM uploads
    JOIN runs ON runs.id = run_id
    JOIN projects ON projects.id = runs.project_id
    WHERE voided IS NULL
),
times AS (
    SELECT run_id,
        jsonb_build_object(
            'time', min((tags ->> 'time')::timestamptz),
            'first_tested', min((tags ->> 'first_tested')::timestamptz),
            'last_tested', max((tags ->> 'last_tested')::timestamptz)
        ) AS tags
    FROM ranked
    WHERE rank = 1
    GROUP BY run_id
)
UPDATE runs
SET tags = runs.tags || times.tags
FROM times
WHERE times.run_id = runs.id;

-- So does the time of a commit that has runs there.
WITH on_default_branch AS (
    SELECT runs.project_id, runs.commit,
        min((runs.tags ->> 'time')::timestamptz) AS given,
        min((receipt -> 'uploaded' ->> 'at')::timestamptz) AS arrived
    FROM runs
    JOIN projects ON projects.id = runs.project_id
    JOIN uploads ON uploads.run_id = runs.id
    WHERE runs.build NOT LIKE 'pr/%'
        AND runs.tags -> 'branches' ? (settings ->> 'default_branch')
        AND uploads.tags -> 'branches' ? (settings ->> 'default_branch')
    GROUP BY runs.project_id, runs.commit
)
UPDATE commits
SET time = coalesce(given, greatest(first_upload_at, arrived)), time_is_given = given IS NOT NULL
FROM on_default_branch
WHERE (commits.project_id, commits.name) = (on_default_branch.project_id, on_default_branch.commit);

-- Where nothing shows a retry, the worst result counts. A run's summary also names its jobs and its
-- empty shards. Neither changes a run that has one part, without a job or a shard.
INSERT INTO pending_upgrades (step, subject)
SELECT 'merge_run', runs.id
FROM runs
JOIN uploads ON uploads.run_id = runs.id
JOIN parts ON parts.upload_id = uploads.id
WHERE NOT runs.pruned AND uploads.voided IS NULL
GROUP BY runs.id
HAVING count(*) > 1 OR bool_or(parts.job <> '' OR parts.shard IS NOT NULL)
ON CONFLICT DO NOTHING;

-- onpar 0.2 stored the names of JSON Lines as they were. See `store/old_spellings.rs`.
ALTER TABLE catalogs ADD second_release_tests integer NOT NULL DEFAULT 0;
UPDATE catalogs SET second_release_tests = tests;

-- The support matrix of an earlier release stays that of each platform's lowest series.
ALTER TABLE releases ADD support_needs_every_series boolean NOT NULL DEFAULT false;
ALTER TABLE releases ALTER support_needs_every_series SET DEFAULT true;

-- A sign-in link is a session that is used once. A person may have no verified address.
ALTER TABLE _sessions ADD is_link boolean NOT NULL DEFAULT false, ADD person text;
UPDATE _sessions SET person = email;
