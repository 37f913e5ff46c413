// An acceptance of the machine that runs this build. Copy it, and set the label and the defaults.
pipeline {
    agent { label 'gpu-under-test' }
    parameters {
        string(name: 'PROFILE', defaultValue: 'h100-sxm-x8', description: 'A shipped profile, or a path')
        string(name: 'RDMA_PEER', defaultValue: '', description: 'A host that runs `gpuaccept serve-rdma`. The -x8 profiles need one, and a readable kernel log')
    }
    environment {
        // On a job's first build, the parameters are in `params` alone.
        PROFILE = "${params.PROFILE}"
        RDMA_PEER = "${params.RDMA_PEER}"
    }
    options {
        // Two runs on one machine would spoil each other's measurements.
        disableConcurrentBuilds()
        timeout(time: 12, unit: 'HOURS')
    }
    stages {
        stage('Acceptance') {
            steps {
                // Under --hw-strict, pytest exits 0 on ACCEPTED alone, and any other status fails the build.
                sh 'python3 -m pytest --hw-profile="$PROFILE" ${RDMA_PEER:+--hw-set=site.rdma_peer="$RDMA_PEER"} --hw-strict --hw-report-dir="acceptance/$BUILD_NUMBER"'
            }
        }
    }
    post {
        always {
            archiveArtifacts artifacts: "acceptance/${env.BUILD_NUMBER}/*/**", excludes: '**/latest/**'
            junit testResults: "acceptance/${env.BUILD_NUMBER}/*-*/junit.xml"
        }
    }
}
