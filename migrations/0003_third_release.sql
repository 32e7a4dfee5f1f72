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
