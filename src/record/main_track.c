#include "record/main_track.h"

/* It stays in the run's list for as long as the main thread lives. */
static ws_stream *main_stream(wattspan_run *run) {
    ws_stream *stream = run->streams;
    while (stream && !stream->is_main)
        stream = stream->next_of_run;
    return stream;
}

bool ws_find_main_position(wattspan_run *run, ws_main_position *position) {
    if (!ws_run_is_open(run) || pthread_mutex_trylock(&run->streams_lock) != 0)
        return false;
    ws_stream *stream = main_stream(run);
    pthread_mutex_unlock(&run->streams_lock);
    *position = (ws_main_position){.before_first_span = run->startup != 0};
    if (!stream)
        return true;
    if (pthread_mutex_trylock(&stream->encoder_lock) != 0)
        return false;
    ws_stream_play(stream, SIZE_MAX);
    const ws_live_track *track = &stream->encoder.own;
    if (track->open_count)
        position->place = track->open[track->open_count - 1].stated.place;
    pthread_mutex_unlock(&stream->encoder_lock);
    return true;
}
